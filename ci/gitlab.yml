# Include this file, extend the job, and set MODELYARD_URL, MODELYARD_PACKAGE, MODEL and MODEL_PATH.
# MODELYARD_PACKAGE is the URL of an archive of this repository.
variables:
  MODELYARD_OIDC_AUDIENCE: modelyard

.modelyard-push:
  image: python:3.13-slim
  id_tokens:
    MODELYARD_ID_TOKEN:
      aud: $MODELYARD_OIDC_AUDIENCE
  variables:
    MODEL_ALIAS: ""
    MODEL_AGAINST: prod
  before_script:
    - pip install --quiet "${MODELYARD_PACKAGE%%#*}#subdirectory=packaging/client"
  script:
    - >
      modelyard push --summary=modelyard.md "--against=$MODEL_AGAINST" "--alias=$MODEL_ALIAS"
      "--label=${CI_COMMIT_TAG:-}" -- "$MODEL" "$MODEL_PATH"
  artifacts:
    expose_as: Model changes
    paths: [modelyard.md]
