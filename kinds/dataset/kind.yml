loader: taskgraph.loader.transform:loader

transforms:
  - mtgraph.transforms.fan_out
  - mtgraph.transforms.importers
  - mtgraph.transforms.step

tasks:
  dataset:
    description: Import a dataset
    for-each: [dataset]
