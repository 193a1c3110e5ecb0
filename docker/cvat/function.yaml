# Keepsight as a tracker in CVAT. docs/integrations.md has the commands that deploy it.
metadata:
  name: keepsight
  namespace: cvat
  annotations:
    name: Keepsight
    type: tracker
    # Without `supported_shape_types`, CVAT sends each rectangle as [x1, y1, x2, y2].

spec:
  description: Follows rectangles on the CPU
  runtime: python:3.12 # the base image must have the same Python
  handler: main:handler
  eventTimeout: 30s
  readinessTimeoutSeconds: 180
  env:
    - name: KEEPSIGHT_TRACKER
      value: fssl-ct

  build:
    image: cvat.keepsight
    baseImage: keepsight:python3.12
    noBaseImagesPull: true # the base image is built locally
    directives:
      preCopy:
        - kind: USER # nuclio installs its SDK with pip
          value: root

  triggers:
    http:
      kind: http
      numWorkers: 2
      workerAvailabilityTimeoutMilliseconds: 10000
      attributes:
        maxRequestBodySize: 134217728 # 128 MiB: a large frame, and 0.35 MB a target at most

  platform:
    attributes:
      restartPolicy:
        name: always
