// Loads models with onnxruntime-web's WebAssembly backend: node load_in_node.js PACKAGE_FOLDER
// Each line of input is a model's path as JSON, and each line of output is its error as JSON, or null.
// A file named PATH.data is passed as the model's external data.
const fs = require("fs");
const path = require("path");
const readline = require("readline");
const ort = require(path.resolve(process.argv[2]));

ort.env.wasm.numThreads = 1;
ort.env.logLevel = "fatal";
console.log = console.error; // the runtime prints some warnings itself

async function loadError(file) {
  const options = { executionProviders: ["wasm"], logSeverityLevel: 4 };
  if (fs.existsSync(`${file}.data`)) {
    options.externalData = [{ path: path.basename(`${file}.data`), data: fs.readFileSync(`${file}.data`) }];
  }
  try {
    await (await ort.InferenceSession.create(fs.readFileSync(file), options)).release();
    return null;
  } catch (error) {
    return String(error);
  }
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const error = await loadError(JSON.parse(line));
    fs.writeSync(1, `${JSON.stringify(error)}\n`);
    if (error?.startsWith("RuntimeError")) process.exit(1); // the instance has trapped, and cannot be used again
  }
})();
