# What the recipes of the bundled weights share: training on CID22, and choosing a checkpoint on GB82.
base: small_training.yml
datasets:
  val: {name: GB82, dataroot_gt: datasets/GB82}
train:
  warmup_iter: 100
  ema_decay: 0.995
val:
  val_freq: 2500
  metrics:
    psnr: {type: psnr}
logger:
  print_freq: 250
  save_checkpoint_freq: 500
  keep_checkpoints: 2
