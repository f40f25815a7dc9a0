# AKDT's released recipe, which has one stage more than the paper's summary of it.
model_type: RestorationModel
scale: 1
num_gpu: 1
manual_seed: 100
datasets:
  train:
    iters: [92000, 64000, 48000, 36000, 36000, 24000]
    gt_sizes: [128, 160, 192, 256, 320, 384]
    mini_batch_sizes: [8, 5, 4, 2, 1, 1]
    num_worker_per_gpu: 4
network_g:
  type: AKDT
  preset: akdt
train:
  total_iter: 300000
  optim_g: {type: AdamW, lr: 3e-4, betas: [0.9, 0.999], weight_decay: 1e-4}
  scheduler:  # Flat for the first stage, then a cosine.
    type: CosineAnnealingRestartCyclicLR
    periods: [92000, 208000]
    eta_mins: [3e-4, 1e-6]
  pixel_opt: {type: L1Loss}
  mixing_augs: {mixup: true, mixup_beta: 1.2, use_identity: true}
  use_grad_clip: true
val:
  val_freq: 4000
  metrics:
    psnr: {type: psnr, crop_border: 0}
logger:
  print_freq: 500
  save_checkpoint_freq: 4000
