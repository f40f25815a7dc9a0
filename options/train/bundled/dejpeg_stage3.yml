# The bundled `dejpeg`.
base: [dejpeg.yml, ../../base/bundled_continued.yml]
name: bundled_dejpeg_stage3
manual_seed: 2
datasets:
  train: {clean_share: 0.1}
path:
  pretrain_network_g: experiments/bundled_dejpeg/models/net_g_best.pth
train:
  total_iter: 8000
  optim_g: {lr: [3e-3, 6e-4]}
  pixel_opt: {type: RMSELoss}
  scheduler: {periods: [8000]}
