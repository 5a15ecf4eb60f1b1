# Every kind in miniature. The models learn next to nothing; the point is that everything runs.
experiment:
  name: ci
  src: en
  trg: fr
  spm-vocab-size: 500
  teacher-ensemble: 2

datasets:
  train:
    - gettext_django
    - gettext_plone.app.locales

training:
  teacher: &miniature
    enc-depth: 1
    dec-depth: 1
    dim-emb: 32
    transformer-heads: 2
    mini-batch-words: 500
    after: 40u
    valid-freq: 20
    save-freq: 10
    disp-freq: 10
  backwards: *miniature

decoding:
  teacher: {beam-size: 2}
  backwards: {beam-size: 1}
