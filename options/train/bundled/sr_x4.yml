# The bundled `sr-x4`, fine-tuned from the x2 run.
base: [sr_x2.yml, ../../base/x4.yml]
name: bundled_sr_x4
datasets:
  train: {gt_size: 128}
network_g: {upscale: 4}
path:
  pretrain_network_g: experiments/bundled_sr_x2/models/net_g_best.pth
  strict_load_g: false
train:
  total_iter: 4500
  optim_g: {lr: [5e-3, 1e-3]}
  scheduler: {periods: [4500]}
