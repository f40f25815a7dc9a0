# The bundled `denoise`. This stage adds cameras' noise, and noise that has been compressed.
base: [../../base/bundled_training.yml, ../../base/bundled_continued.yml]
name: bundled_denoise_stage3
scale: 1
manual_seed: 2
datasets:
  train:
    type: DegradedDataset
    degradations:
      - type: one_of
        steps:
          - {type: group, steps: [], prob: 0.05}
          - {type: gaussian_noise, sigma: [0, 55], prob: 0.42}
          - type: group
            prob: 0.45
            steps:
              # At full size a camera's picture is softer than the training images, and often dimmer.
              - {type: blur, sigma: [0.4, 1.8], prob: 0.75, on_gt: true}
              - {type: darken, stops: [0, 3.5], prob: 0.6, on_gt: true}
              - type: one_of
                steps:
                  - {type: camera_noise, sigma: [2, 18], smoothing_prob: 0, prob: 0.35}
                  - {type: camera_noise, sigma: [2, 14], smoothing_prob: 1, prob: 0.35}
                  - {type: camera, prob: 0.3}
          - type: group
            prob: 0.08
            steps:
              - type: one_of
                steps:
                  - {type: gaussian_noise, sigma: [2, 25], grey_prob: 0.6, grain: [0, 0.9]}
                  - {type: poisson_noise, grey_prob: 0.3, prob: 0.4}
              - {type: jpeg, quality: [60, 98], prob: 0.6}
    clipped_share: 0.5
    drawn_share: 0.09
    grey_share: 0.03
    gt_size: 56
    batch_size_per_gpu: 7
  val:
    type: DegradedDataset
    degradations: {type: one_of, steps: [camera, {type: gaussian_noise, sigma: 25}]}
network_g:
  type: AKDT
  preset: akdt_tiny
  local_dilations: [1, 2]
  global_dilations: [4]
  margin: 16
path:
  pretrain_network_g: experiments/bundled_denoise/models/net_g_best.pth
train:
  total_iter: 8000
  optim_g: {lr: [3e-3, 6e-4]}
  pixel_opt: {type: RMSELoss}
  scheduler: {type: CosineAnnealingRestartLR, periods: [8000]}
val:
  val_freq: 4000
