# The bundled `photo-x2`, fine-tuned from the first stage of `photo-x4`.
base: photo_x4_stage1.yml
name: bundled_photo_x2
scale: 2
manual_seed: 2
datasets:
  train: {gt_size: 64}
path:
  pretrain_network_g: experiments/bundled_photo_x4_stage1/models/net_g_latest.pth
  strict_load_g: false
train:
  total_iter: 2200
  warmup_iter: 50
  optim_g: {lr: [3e-3, 6e-4]}
  scheduler: {periods: [2200], eta_min: 5e-5}
  pixel_opt: {type: RMSELoss}
val:
  val_freq: 2200
