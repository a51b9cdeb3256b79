# For .github/workflows/ in the repository that exports your models.
name: models

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  pull-requests: write  # for the comment with the report

jobs:
  export:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt && python export.py --to exports
      # OWNER is where you keep onnx-registry.
      - uses: OWNER/onnx-registry@main
        with:
          url: ${{ vars.ONNX_REGISTRY_URL }}
          token: ${{ secrets.ONNX_REGISTRY_TOKEN }}
          paths: exports
          against: production
          targets: onnxruntime@1.20
