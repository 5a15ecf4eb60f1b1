loader: taskgraph.loader.transform:loader

kind-dependencies: [dataset, merge-corpus, train-backwards, train-teacher]

transforms:
  - mtgraph.transforms.fan_out
  - mtgraph.transforms.training_continuation:evaluate_stage
  - mtgraph.transforms.inputs
  - mtgraph.transforms.step

tasks:
  evaluate:
    description: Score a model on a test set
    for-each: [model, test-set]
    pool: gpu
    step: {name: evaluate}
    settings: [decoding]
    inputs:
      model: {output: model, same: [model, member]}
      test: {output: test-set, same: [dataset]}
