trust-domain: mtgraph
task-priority: low

taskgraph:
  register: mtgraph.graph:register
  repositories:
    mtgraph:
      name: mtgraph

# What a task on each kind of worker runs in, and for how many seconds at most.
pools:
  cpu:
    image: localhost/mtgraph-cpu:0.1.0
    gpu: false
    max-run-time: 43200
  gpu:
    image: localhost/mtgraph-trainer:0.1.0
    gpu: true
    max-run-time: 86400

workers:
  aliases:
    cpu:
      provisioner: "{trust-domain}-{level}"
      worker-type: cpu
      implementation: generic-worker
      os: linux
    gpu:
      provisioner: "{trust-domain}-{level}"
      worker-type: gpu
      implementation: generic-worker
      os: linux
    images:
      provisioner: "{trust-domain}-{level}"
      worker-type: images
      implementation: docker-worker
      os: linux
