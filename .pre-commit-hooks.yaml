- id: modelyard-validate
  name: Validate model files
  entry: modelyard validate --
  language: python
  files: (?i)\.(bigdl|gguf|joblib|keras|model|onnx|pickle|pkl|pt|pt2|ptl|safetensors|skops|tflite|ubj)$
  # SentencePiece gives its vocabularies the suffix .model too.
  exclude: (?i)(tokenizer|spiece|sentencepiece|spm|bpe)[^/]*\.model$
