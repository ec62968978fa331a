- id: modelyard-validate
  name: Validate model files
  entry: modelyard validate --
  language: python
  files: (?i)\.(bigdl|model|onnx|safetensors)$
  # SentencePiece gives its vocabularies the suffix .model too.
  exclude: (?i)(tokenizer|spiece|sentencepiece|spm|bpe)[^/]*\.model$
