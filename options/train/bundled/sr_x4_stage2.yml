# Trains the bundled `sr-x4` further, on more photographs and on drawn patches.
base: [sr_x4.yml, ../../base/bundled_continued.yml]
name: bundled_sr_x4_stage2
manual_seed: 1
datasets:
  train: {drawn_share: 0.04}
path:
  pretrain_network_g: experiments/bundled_sr_x4/models/net_g_best.pth
  strict_load_g: true
train:
  total_iter: 9000
  optim_g: {lr: [5e-3, 8e-4]}
  scheduler: {periods: [9000]}
  pixel_opt: {type: RMSELoss}
val:
  val_freq: 4500
