# PyTorch sums over NCCL on four GPU nodes. Only the label is Weft's.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: train}
spec:
  nprocPerNode: "1"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &pod
        metadata:
          labels: {weft-job: "true"}
        spec:
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.11.0-cuda12.8-cudnn9-runtime
              command: [torchrun, --no-python, python, -c]
              args:
                - |
                  import os, torch, torch.distributed as dist
                  torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
                  dist.init_process_group("nccl")
                  values = torch.ones(2**26, device="cuda")
                  dist.all_reduce(values)
                  assert (values == dist.get_world_size()).all()
                  dist.destroy_process_group()
              resources:
                limits: {cpu: "8", memory: 16Gi, nvidia.com/gpu: 1}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
    Worker:
      replicas: 3
      restartPolicy: Never
      template: *pod
