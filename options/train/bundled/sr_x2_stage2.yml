# Trains the bundled `sr-x2` further, on more photographs and on drawn patches.
base: [sr_x2.yml, ../../base/bundled_continued.yml]
name: bundled_sr_x2_stage2
manual_seed: 1
datasets:
  train: {drawn_share: 0.04}
path:
  pretrain_network_g: experiments/bundled_sr_x2/models/net_g_best.pth
train:
  total_iter: 12000
  optim_g: {lr: [6e-3, 8e-4]}
  scheduler: {periods: [12000]}
  pixel_opt: {type: RMSELoss}
val:
  val_freq: 6000
