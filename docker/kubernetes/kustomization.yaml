#   kubectl create secret generic keepsight --from-literal=api-key="$(openssl rand -hex 32)"
#   kubectl apply -k docker/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - keepsight.yaml
  - redis.yaml
images:
  - name: keepsight
    newName: keepsight # the name under which you pushed the image
    newTag: 0.3.0
