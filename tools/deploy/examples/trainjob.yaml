# PyTorch sums over NCCL on four GPU nodes. Only the label is Weft's. It is in the runtime, so every
# TrainJob that names this runtime gets Weft.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch-weft
  labels: {trainer.kubeflow.org/framework: torch}
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                metadata:
                  labels: {weft-job: "true"}
                spec:
                  restartPolicy: Never
                  securityContext:
                    runAsNonRoot: true
                    runAsUser: 1000
                    seccompProfile: {type: RuntimeDefault}
                  containers:
                    - name: node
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
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: train}
spec:
  runtimeRef: {name: torch-weft, kind: TrainingRuntime}
  trainer: {numNodes: 4}
