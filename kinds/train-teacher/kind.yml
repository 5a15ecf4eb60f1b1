loader: taskgraph.loader.transform:loader

kind-dependencies: [merge-corpus, build-vocab]

transforms:
  - mtgraph.transforms.training:describe
  - mtgraph.transforms.fan_out
  - mtgraph.transforms.inputs
  - mtgraph.transforms.training_continuation
  - mtgraph.transforms.training:use_pretrained
  - mtgraph.transforms.step

tasks:
  teacher:
    description: Train a member of the teacher ensemble
    for-each: [member]
