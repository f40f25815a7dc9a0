# Trains the bundled `dejpeg` further, on more photographs and on drawn patches.
base: [dejpeg.yml, ../../base/bundled_continued.yml]
name: bundled_dejpeg_stage3
manual_seed: 2
datasets:
  train: {drawn_share: 0.06, clean_share: 0.08, grey_share: 0.4}
path:
  pretrain_network_g: experiments/bundled_dejpeg/models/net_g_best.pth
train:
  total_iter: 9000
  optim_g: {lr: [4e-3, 8e-4]}
  scheduler: {periods: [9000]}
  pixel_opt: {type: RMSELoss}
val:
  val_freq: 4500
