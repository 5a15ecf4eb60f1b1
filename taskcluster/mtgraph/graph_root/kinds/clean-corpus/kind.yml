loader: taskgraph.loader.transform:loader

kind-dependencies: [dataset, augment]

transforms:
  - mtgraph.transforms.fan_out
  - mtgraph.transforms.inputs
  - mtgraph.transforms.step

tasks:
  clean:
    description: Drop the pairs of a training dataset that cannot be good translations
    for-each: [train-part]
    step: {name: clean-corpus}
    settings: [part, dataset-name]
    inputs:
      corpus: {output: train-set, same: [dataset]}
    outputs: [ready-set]
