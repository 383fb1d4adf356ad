# PyTorch sums over NCCL on four GPU nodes. Only the label is Weft's.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: train}
spec:
  network: {enableDNSHostnames: true, publishNotReadyAddresses: true}
  replicatedJobs:
    - name: workers
      template:
        spec:
          completionMode: Indexed
          completions: 4
          parallelism: 4
          backoffLimit: 0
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
                - name: trainer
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
                  env:
                    - {name: PET_NNODES, value: "4"}
                    - {name: PET_MASTER_ADDR, value: train-workers-0-0.train}
                    - name: PET_NODE_RANK
                      valueFrom:
                        fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
                  resources:
                    limits: {cpu: "8", memory: 16Gi, nvidia.com/gpu: 1}
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL]}
