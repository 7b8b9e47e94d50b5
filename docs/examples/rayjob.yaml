# Needs the volume claim relvae-runs, and the secret relvae-s3 with the AWS_* variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: paper-gpu
spec:
  entrypoint: relvae sweep paper-gpu --root /data/runs --storage s3://YOUR-BUCKET/relvae --wait-for-nodes --device cuda
  backoffLimit: 3
  activeDeadlineSeconds: 86400  # The most that its nodes are paid for. Applying the job again resumes the sweep.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"  # That of the image. Without it KubeRay probes the pods with wget.
    authOptions: {mode: token}  # KubeRay 1.6 or newer makes the token, and gives it to every pod.
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # No trials beside the driver.
      template:
        spec:
          securityContext: {fsGroup: 100}  # So that a user other than root can write to the volume. Ray's images have group 100.
          containers:
            - name: head
              image: YOUR-IMAGE
              envFrom: [{secretRef: {name: relvae-s3}}]
              resources:
                limits: {cpu: 2, memory: 8Gi}
              volumeMounts: [{name: runs, mountPath: /data}]
          volumes: [{name: runs, persistentVolumeClaim: {claimName: relvae-runs}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR-IMAGE
                envFrom: [{secretRef: {name: relvae-s3}}]
                resources:
                  limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
