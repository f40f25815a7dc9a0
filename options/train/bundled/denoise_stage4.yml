# Trains the bundled `denoise` further, as its third stage did.
base: denoise_stage3.yml
name: bundled_denoise_stage4
manual_seed: 3
datasets:
  train: {drawn_share: 0.11}
path:
  pretrain_network_g: experiments/bundled_denoise_stage3/models/net_g_best.pth
train:
  total_iter: 11000
  optim_g: {lr: [3e-3, 6e-4]}
  scheduler: {periods: [11000]}
val:
  val_freq: 5500
