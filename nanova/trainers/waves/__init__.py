"""Wave units, which suit tables of a thousand rows and more.

    f(x) = offset + Σ_k a_k(x_k) + Σ_r c_r · exp(−Σ_k v_rk(x_k)²) · cos(b_r + Σ_k h_rk(x_k))

This is a network with one hidden layer, so it trains by minibatches. Each unit is a wave with the phase h
under an envelope. It can follow a direction that is oblique to the axes, it can be local, and it never
exceeds |c_r|. It is also the real part of the product c_r · e^{i·b_r} · Π_k exp(−v_rk² + i·h_rk), so every
closed form of a product network holds.
"""
