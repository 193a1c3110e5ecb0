# A container for each camera, which publishes its results to the MQTT topic keepsight/NAME.
# docs/recipes.md has the commands. For another camera, copy a service and change its two values.
name: keepsight-cameras

x-camera: &camera
  build:
    context: ../examples
    dockerfile_inline: |
      FROM keepsight:latest
      USER root
      RUN apt-get update && apt-get install --yes --no-install-recommends mosquitto-clients
      RUN pip install --no-cache-dir torch torchvision transformers timm
      WORKDIR /app
      COPY people.py .
      ENV HF_HOME=/app/models
      RUN python people.py && chmod -R a+rX /app/models people.py
      ENV HF_HUB_OFFLINE=1
      RUN useradd --uid 10001 --create-home keepsight
      USER keepsight
  # With exec, `docker stop` reaches keepsight. If the publisher ends, so does it, and both restart.
  command:
    - bash
    - -c
    - >-
      exec keepsight track "$$URL" --name "$$NAME" --detector people.py:detect
      --reconnect-seconds inf > >(mosquitto_pub -L "$$BROKER/keepsight/$$NAME" -l)
  depends_on: [broker]
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

services:
  door:
    <<: *camera
    environment:
      NAME: door
      URL: ${DOOR_URL:?}
      BROKER: &broker ${BROKER:-mqtt://broker:1883}

  yard:
    <<: *camera
    environment:
      NAME: yard
      URL: ${YARD_URL:?}
      BROKER: *broker

  broker:
    image: docker.io/library/eclipse-mosquitto:2
    command: mosquitto -c /mosquitto-no-auth.conf
    ports: [127.0.0.1:1883:1883] # it asks for no password, so only this machine may connect
    restart: unless-stopped
