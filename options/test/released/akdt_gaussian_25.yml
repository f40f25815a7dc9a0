base: ../akdt/gaussian_25.yml
name: akdt_released_gaussian_25
path:
  pretrain_network_g: experiments/pretrained_models/akdt/gaussian.pth
