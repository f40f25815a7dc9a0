# The third stage of the bundled `photo-x4`: more fidelity, with a squared error.
base: photo_x4_stage1.yml
name: bundled_photo_x4_stage3
manual_seed: 3
path:
  pretrain_network_g: experiments/bundled_photo_x4_stage2/models/net_g_latest.pth
train:
  total_iter: 9000
  use_bf16: true
  optim_g: {lr: [5e-3, 8e-4]}
  scheduler: {periods: [9000], eta_min: 3e-4}
  pixel_opt: {type: RMSELoss}
val:
  val_freq: 4500
