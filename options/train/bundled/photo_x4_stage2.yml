# The second stage of the bundled `photo-x4` adds LPIPS.
base: photo_x4_stage1.yml
name: bundled_photo_x4_stage2
manual_seed: 1
datasets:
  train: {gt_size: 96, batch_size_per_gpu: 4}
path:
  pretrain_network_g: experiments/bundled_photo_x4_stage1/models/net_g_latest.pth
train:
  total_iter: 1000
  warmup_iter: 30
  ema_decay: 0.995
  optim_g: {lr: [1.2e-3, 2e-4]}
  scheduler: {periods: [1000], eta_min: 5e-5}
  pixel_opt: {type: RMSELoss}
  losses:
    - {type: LPIPSLoss, loss_weight: 0.25}
val:
  val_freq: 1000
