loader: taskgraph.loader.transform:loader

kind-dependencies: [train-teacher, quantize]

transforms:
  - mtgraph.transforms.fan_out
  - mtgraph.transforms.inputs
  - mtgraph.transforms.step

tasks:
  export:
    description: Make a self-contained folder to translate with
    for-each: [model]
    step: {name: export}
    settings: [best-model, decoding]
    inputs:
      model: {output: model, same: [model, member]}
