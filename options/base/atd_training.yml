# What ATD, ATD-light and ATD-U share (the ATD paper, appendix A.1.3).
model_type: RestorationModel
num_gpu: 8  # On fewer devices, accumulation keeps the batch.
manual_seed: 0
datasets:
  train:
    num_worker_per_gpu: 4
train:
  # The paper names neither weight decay nor EMA; both are as in the authors' later option files.
  optim_g: {type: AdamW, lr: 2e-4, betas: [0.9, 0.9], weight_decay: 0}
  ema_decay: 0.999
  pixel_opt: {type: L1Loss}
val:
  val_freq: 10000
logger:
  print_freq: 100
  save_checkpoint_freq: 10000
