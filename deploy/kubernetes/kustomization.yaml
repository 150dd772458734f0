# kubectl apply -k deploy/kubernetes, once the namespace has the Secrets tuned-token and tuned-tls.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tuned
resources:
  - daemon.yaml
  - runners.yaml
# Set newName to where you pushed the images of the Dockerfile.
images:
  - name: tuned-daemon
    newName: tuned-daemon
    newTag: 0.1.0
  - name: tuned-runner
    newName: tuned-runner
    newTag: 0.1.0
