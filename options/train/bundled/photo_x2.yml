# The bundled `photo-x2`, fine-tuned from the third stage of `photo-x4`.
base: photo_x4_stage1.yml
name: bundled_photo_x2
scale: 2
manual_seed: 2
datasets:
  train: {gt_size: 64}
path:
  pretrain_network_g: experiments/bundled_photo_x4_stage3/models/net_g_latest.pth
  strict_load_g: false
train:
  total_iter: 4500
  use_bf16: true
  warmup_iter: 50
  optim_g: {lr: [3e-3, 6e-4]}
  scheduler: {periods: [4500], eta_min: 5e-5}
  pixel_opt: {type: RMSELoss}
val:
  val_freq: 4500
