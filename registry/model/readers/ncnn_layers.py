"""NCNN's built-in layers and the names of their parameters, as of release 20261020. A .param has only their numbers."""

# LAYERS: PARAMETERS; As in a C enum, a parameter without a number has the one after the last, and the first has 0.
_TABLE = """
ArgMax: out_max_val topk;
BatchNorm: channels eps;
Bias: bias_data_size;
BinaryOp: op_type with_scalar b;
CELU ELU: alpha;
Cast: type_from type_to;
Clip: min max;
Concat CumulativeSum GLU: axis;
Convolution: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size 8=int8_scale_term
    activation_type activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom 18=pad_value
    dynamic_weight;
Convolution1D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size 9=activation_type
    activation_params 15=pad_right 18=pad_value dynamic_weight;
Convolution3D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size 9=activation_type
    activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom pad_behind pad_value 21=kernel_d
    dilation_d stride_d pad_front;
ConvolutionDepthWise: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size group int8_scale_term
    activation_type activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom 18=pad_value
    dynamic_weight;
ConvolutionDepthWise1D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size group
    9=activation_type activation_params 15=pad_right 18=pad_value dynamic_weight;
ConvolutionDepthWise3D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size group
    9=activation_type activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom pad_behind pad_value
    21=kernel_d dilation_d stride_d pad_front;
CopyTo: woffset hoffset coffset 9=starts 11=axes 13=doffset;
Crop: woffset hoffset coffset outw outh outc woffset2 hoffset2 coffset2 starts ends axes 13=doffset outd doffset2
    19=starts_expr ends_expr axes_expr;
Deconvolution: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size 9=activation_type
    activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom 18=output_pad_right output_pad_bottom
    output_w output_h 28=dynamic_weight;
Deconvolution1D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size 9=activation_type
    activation_params 15=pad_right 18=output_pad_right 20=output_w 28=dynamic_weight;
Deconvolution3D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size 9=activation_type
    activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom pad_behind output_pad_right
    output_pad_bottom output_pad_behind kernel_d dilation_d stride_d pad_front output_w output_h output_d;
DeconvolutionDepthWise: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size group
    9=activation_type activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom 18=output_pad_right
    output_pad_bottom output_w output_h 28=dynamic_weight;
DeconvolutionDepthWise1D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size group
    9=activation_type activation_params 15=pad_right 18=output_pad_right 20=output_w 28=dynamic_weight;
DeconvolutionDepthWise3D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size group
    9=activation_type activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom pad_behind
    output_pad_right output_pad_bottom output_pad_behind kernel_d dilation_d stride_d pad_front output_w output_h
    output_d;
DeformableConv2D: num_output kernel_w dilation_w stride_w pad_left bias_term weight_data_size 9=activation_type
    activation_params kernel_h dilation_h stride_h pad_top pad_right pad_bottom;
Dequantize: scale_data_size bias_data_size;
DetectionOutput: num_class nms_threshold nms_top_k keep_top_k confidence_threshold;
Diag: diagonal;
Dropout: scale;
Einsum: equation_mat;
Eltwise: op_type coeffs;
Embed: num_output input_dim bias_term weight_data_size 18=int8_scale_term;
Exp Log: base scale shift;
ExpandDims: 3=axes;
Flip: axes;
Fold: 1=kernel_w dilation_w stride_w pad_left 11=kernel_h dilation_h stride_h pad_top pad_right pad_bottom 20=output_w
    output_h;
GELU: fast_gelu;
GRU RNN: num_output weight_data_size direction 8=int8_scale_term;
Gemm: alpha beta transA transB constantA constantB constantC constantM constantN constantK constant_broadcast_type_C
    output_N1M output_elempack output_elemtype output_transpose 18=quantize_term 20=constant_TILE_M constant_TILE_N
    constant_TILE_K;
GridSample: sample_type padding_mode align_corner permute_fusion;
GroupNorm: group channels eps affine;
HardSigmoid HardSwish: alpha beta;
InnerProduct: num_output bias_term weight_data_size 8=int8_scale_term activation_type activation_params;
Input: w h c 11=d;
InstanceNorm: channels eps affine;
Interp: resize_type height_scale width_scale output_height output_width dynamic_target_size align_corner 9=size_expr;
InverseSpectrogram: n_fft returns hoplen winlen window_type center 7=normalized;
LRN: region_type local_size alpha beta bias;
LSTM: num_output weight_data_size direction hidden_size 8=int8_scale_term;
LayerNorm RMSNorm: affine_size eps affine;
MVN: normalize_variance across_channels eps;
MatMul: transB;
MemoryData: w h c 11=d 21=load_type;
MultiHeadAttention: embed_dim num_heads weight_data_size kdim vdim attn_mask scale kv_cache 18=quantize_term;
Normalize: across_spatial channel_shared eps scale_data_size across_channel 9=eps_mode;
PReLU: num_slope;
PSROIPooling: pooled_width pooled_height spatial_scale output_dim;
Packing: out_elempack use_padding cast_type_from cast_type_to;
Padding: top bottom left right type value per_channel_pad_data_size front behind;
Permute: order_type;
PixelShuffle: upscale_factor mode;
Pooling: pooling_type kernel_w stride_w pad_left global_pooling pad_mode avgpool_count_include_pad adaptive_pooling
    out_w 11=kernel_h stride_h pad_top pad_right pad_bottom 18=out_h;
Pooling1D: pooling_type kernel_w stride_w pad_left global_pooling pad_mode avgpool_count_include_pad adaptive_pooling
    out_w 14=pad_right;
Pooling3D: pooling_type kernel_w stride_w pad_left global_pooling pad_mode avgpool_count_include_pad adaptive_pooling
    out_w 11=kernel_h stride_h pad_top pad_right pad_bottom pad_behind 18=out_h 21=kernel_d stride_d pad_front 28=out_d;
Power: power scale shift;
PriorBox: min_sizes max_sizes aspect_ratios 7=flip clip image_width image_height step_width step_height offset
    step_mmdetection center_mmdetection;
Proposal: feat_stride base_size pre_nms_topN after_nms_topN nms_thresh min_size;
Quantize: scale_data_size;
ROIAlign: pooled_width pooled_height spatial_scale sampling_ratio aligned version;
ROIPooling: pooled_width pooled_height spatial_scale;
ReLU: slope;
Reduction: operation reduce_all coeff axes keepdims fixbug0;
Reorg: stride mode;
Requantize: scale_in_data_size scale_out_data_size bias_data_size activation_type activation_params;
Reshape: w h c 6=shape_expr 11=d input_batch_axis output_batch_axis;
RotaryEmbed: interleaved;
SDPA: 5=attn_mask scale kv_cache 18=int8_scale_term;
SELU: alpha lambda;
SPP: pooling_type pyramid_height;
Scale: scale_data_size bias_term;
Shrink: bias lambd;
ShuffleChannel: group reverse;
Slice: slices axis indices;
Softmax: axis fixbug0;
Spectrogram: n_fft power hoplen winlen window_type center pad_type normalized onesided;
Squeeze: squeeze_w squeeze_h squeeze_c axes 11=squeeze_d;
StatisticsPooling: include_stddev;
Threshold: threshold;
Tile: axis tiles repeats;
UnaryOp: op_type;
Unfold: 1=kernel_w dilation_w stride_w pad_left 11=kernel_h dilation_h stride_h pad_top pad_right pad_bottom
    18=pad_value;
YoloDetectionOutput: num_class num_box confidence_threshold nms_threshold biases;
Yolov3DetectionOutput: num_class num_box confidence_threshold nms_threshold biases mask anchors_scale;
AbsVal BNLL DeepCopy Erf Flatten Mish Noop Sigmoid Softplus Split Swish TanH:;
"""


def _numbered(words: str) -> dict[int, str]:
    names, number = {30: "shape_hints", 31: "featmask"}, -1  # every layer has these two
    for word in words.split():
        given, _, name = word.rpartition("=")
        number = int(given) if given else number + 1
        names[number] = name
    return names


PARAMETER_NAMES = {
    layer: _numbered(words)
    for layers, _, words in (row.partition(":") for row in _TABLE.split(";"))
    for layer in layers.split()
}
