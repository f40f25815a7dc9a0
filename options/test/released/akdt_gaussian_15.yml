base: ../akdt/gaussian_15.yml
name: akdt_released_gaussian_15
path:
  pretrain_network_g: experiments/pretrained_models/akdt/gaussian.pth
