# The bundled `sr-x2`.
base: [sr_x2.yml, ../../base/bundled_continued.yml]
name: bundled_sr_x2_stage2
manual_seed: 2
path:
  pretrain_network_g: experiments/bundled_sr_x2/models/net_g_best.pth
train:
  total_iter: 10000
  optim_g: {lr: [4e-3, 6e-4]}
  pixel_opt: {type: RMSELoss}
  scheduler: {periods: [10000]}
