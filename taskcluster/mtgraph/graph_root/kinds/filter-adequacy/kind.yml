loader: taskgraph.loader.transform:loader

kind-dependencies: [clean-corpus]

transforms:
  - mtgraph.transforms.fan_out
  - mtgraph.transforms.inputs
  - mtgraph.transforms.step

tasks:
  filter:
    description: Drop the pairs whose sides do not mean the same
    for-each: [adequacy-chunk]
    attributes: {extra: encoders}
    pool: gpu
    step: {name: filter-adequacy}
    settings: [chunk, dataset-name]
    inputs:
      corpus: {output: ready-set, same: [dataset, part], replace: true}
