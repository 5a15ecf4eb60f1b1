loader: taskgraph.loader.transform:loader

kind-dependencies: [merge-corpus]

transforms:
  - mtgraph.transforms.fan_out
  - mtgraph.transforms.inputs
  - mtgraph.transforms.step

tasks:
  vocabulary:
    description: Train the SentencePiece vocabulary
    step: {name: build-vocab}
    settings: [vocabulary]
    inputs:
      corpus: {output: corpus}
    outputs: [vocabulary]
