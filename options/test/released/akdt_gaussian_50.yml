base: ../akdt/gaussian_50.yml
name: akdt_released_gaussian_50
path:
  pretrain_network_g: experiments/pretrained_models/akdt/gaussian.pth
