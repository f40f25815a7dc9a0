# ATD's second stage: 96-pixel inputs at a low rate. Each recipe sets gt_size to 96 times its scale.
network_g:
  use_checkpoint: true
path:
  strict_load_g: true
train:
  total_iter: 50000
  optim_g: {lr: 1e-5}
  scheduler: {periods: [50000]}
