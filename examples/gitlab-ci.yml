# For .gitlab-ci.yml. Set ONNX_REGISTRY_URL, ONNX_REGISTRY_TOKEN and ONNX_REGISTRY_SOURCE (the git address where you
# keep onnx-registry) as CI/CD variables. For the comment on a merge request, also set GITLAB_TOKEN to an access token
# with the scope `api` and the role Reporter.
models:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - pip install -r requirements.txt "onnx-registry[run] @ git+$ONNX_REGISTRY_SOURCE"
    - python export.py --to exports
  script:
    # A protected variable is not given to merge requests. Without a URL, `ci` would use an empty registry and pass.
    # A fork has no variables, and there `ci` says that it has no baseline.
    - '[ "${CI_MERGE_REQUEST_PROJECT_ID:-$CI_PROJECT_ID}" != "$CI_PROJECT_ID" ] || : "${ONNX_REGISTRY_URL:?is not set}"'
    - >-
      registry ci exports --against production --target onnxruntime@1.20
      --comment --report report.md --outputs registry.env
  artifacts:
    when: always
    paths: [report.md]
    reports:
      dotenv: registry.env
