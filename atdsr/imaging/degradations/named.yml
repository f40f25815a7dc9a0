# Lists of steps that an option file can name. Each works at any scale.

# Shrunk and compressed for the web, perhaps more than once.
web:
  - type: group
    prob: 0.6
    steps:
      - {type: resize, factor: [0.8, 2]}
      - {type: blur, sigma: [0.2, 1], prob: 0.6}
      - {type: gaussian_noise, sigma: [0, 8], grey_prob: 0.6, grain: [0, 0.8], prob: 0.3}
      - {type: jpeg, quality: [45, 95], prob: 0.5}
  - {type: resize, filters: [area, bilinear, bicubic, bicubic, lanczos, aliased_bicubic]}
  - {type: sharpen, amount: [0.2, 1], sigma: [0.5, 1.5], prob: 0.2}
  - type: one_of
    prob: 0.9
    steps:
      - {type: jpeg, quality: [30, 95], full_chroma_prob: 0.2, prob: 0.8}
      - {type: webp, quality: [40, 95], prob: 0.2}

# A camera's noise, as a raw converter or the camera's own JPEG leaves it. Nothing is blurred.
camera:
  - resize
  - {type: camera_noise, sigma: [1.5, 16]}
  - {type: jpeg, quality: [60, 98], full_chroma_prob: 0.4, prob: 0.4}

# A soft lens, a missed focus or a shaking hand.
soft:
  - {type: resize, factor: 2}
  - type: one_of
    steps:
      - {type: blur, sigma: [0.3, 2], prob: 0.4}
      - {type: blur, sigma: [0.3, 2], anisotropic: true, prob: 0.2}
      - {type: defocus, radius: [0.5, 3], prob: 0.25}
      - {type: motion_blur, length: [1, 5], prob: 0.15}

# Pictures as they are found, from clean to badly damaged.
photo:
  - type: one_of
    steps:
      - {type: resize, prob: 0.06}
      - {type: web, prob: 0.34}
      - type: group
        prob: 0.2
        steps:
          - {type: soft, prob: 0.7}
          - resize
          - type: one_of
            prob: 0.8
            steps:
              - {type: camera_noise, sigma: [1, 10], smoothing_prob: 0.7, prob: 0.6}
              - {type: gaussian_noise, sigma: [1, 15], grey_prob: 0.6, grain: [0, 0.8], prob: 0.4}
          - {type: sharpen, amount: [0.2, 1], prob: 0.25}
          - {type: jpeg, quality: [60, 98], full_chroma_prob: 0.4, prob: 0.6}
      - type: real_esrgan
        prob: 0.28
        blur_sigma: [0.2, 2]
        resize_range: [0.3, 1.2]
        noise_range: [1, 15]
        poisson_scale_range: [0.05, 1]
        jpeg_range: [60, 95]
        second_blur_prob: 0.3
        blur_sigma2: [0.2, 1]
        resize_range2: [0.7, 1.2]
        noise_range2: [0, 8]
        poisson_scale_range2: [0, 0.6]
        jpeg_range2: [60, 100]
        final_sinc_prob: 0.5
      - {type: real_esrgan, prob: 0.12}
