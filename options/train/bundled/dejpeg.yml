# The bundled `dejpeg`. After even qualities a small network treats all pictures alike, so this second
# stage stresses the two ends: the lowest quality, and clean pictures.
base: dejpeg_stage1.yml
name: bundled_dejpeg
manual_seed: 1
datasets:
  train:
    quality_factor: [10, 10, 10, 10, 10, 12, 15, 20, 30, 45, 65, 90]
    clean_share: 0.15
    grey_share: 0.3
path:
  pretrain_network_g: experiments/bundled_dejpeg_stage1/models/net_g_best.pth
train:
  total_iter: 3000
  warmup_iter: 20
  scheduler: {periods: [3000]}
  pixel_opt: {type: L1Loss}
val:
  val_freq: 3000
