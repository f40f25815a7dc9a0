# The second stage of the bundled `denoise` adds noise that is clipped, as it is in any saved picture.
base: denoise_stage1.yml
name: bundled_denoise
manual_seed: 1
datasets:
  train:
    clipped_share: 0.5
    clean_share: 0.06
    iters: [800]
    gt_sizes: [64]
    mini_batch_sizes: [5]
path:
  pretrain_network_g: experiments/bundled_denoise_stage1/models/net_g_best.pth
train:
  total_iter: 800
  warmup_iter: 20
  ema_decay: 0.99
  optim_g: {lr: [1e-3, 3e-4]}
  scheduler: {periods: [800]}
