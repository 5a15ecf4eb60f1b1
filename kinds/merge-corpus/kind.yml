loader: taskgraph.loader.transform:loader

kind-dependencies: [dataset, clean-corpus]

transforms:
  - mtgraph.transforms.fan_out
  - mtgraph.transforms.inputs
  - mtgraph.transforms.step

tasks:
  merge:
    description: Join the datasets into a training corpus and a development set
    step: {name: merge-corpus}
    inputs:
      train: {output: cleaned-set, all: true}
      devtest: {output: devtest-set, all: true}
      test: {output: test-set, all: true}
    outputs: [corpus, devset, held-out-test-set]
