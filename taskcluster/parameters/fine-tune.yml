# taskgraph target-graph -p taskcluster/parameters/fine-tune.yml
#
# `training_config` holds a config as `mtgraph run` takes it. Taskgraph's own parameters, such as
# `level` or `project`, may stand beside it.
offline: true
training_config:
  experiment:
    src: en
    trg: de
    pretrained-models:
      train-teacher:
        urls: [https://example.org/en-de/teacher]
        mode: init
        evaluate: true
  datasets:
    train:
      - url_https://example.org/in-domain.[LANG].zst
