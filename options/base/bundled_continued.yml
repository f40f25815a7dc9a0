# What the bundled weights' later stages share: more photographs, and drawn patches among them.
datasets:
  train:
    name: photographs
    dataroot_gt: [datasets/CID22, datasets/CQ100]
    drawn_share: 0.12
train:
  warmup_iter: 100
  ema_decay: 0.998
val:
  val_freq: 2000
