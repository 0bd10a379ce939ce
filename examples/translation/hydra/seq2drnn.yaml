# A tree decoder, for fairseq-hydra-train. From the checkout:
#   fairseq-hydra-train --config-dir examples/translation/hydra --config-name seq2drnn task.data=DATA
# A key is the name of its flag with underscores, under the part that owns it.

hydra:
  run:
    dir: .  # Hydra would move to a new folder, where relative paths find nothing.

common:
  user_dir: fairseq_syntax

task:
  _name: syntax_translation
  data: ???

model:
  _name: seq2drnn_sync  # Any --arch. The keys below override it.
  word_context: "on"  # In quotes, since YAML reads a bare on or off as a Boolean.

criterion:
  _name: tree_cross_entropy

dataset:
  batch_size: 64

optimizer:
  _name: adam

lr_scheduler:
  _name: fixed

optimization:
  lr: [1.0e-3]
  clip_norm: 1.0

checkpoint:
  save_dir: checkpoints
  patience: 3
