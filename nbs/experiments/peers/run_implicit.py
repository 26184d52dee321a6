"""Times implicit's ALS on the pairs in ./pairs.npy, for ../speed_default.ipynb.

This runs in implicit's own environment. It ranks for the users in users.npy, and prints JSON.
"""

import json
import statistics
import time

import implicit
import numpy as np
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

ITERATIONS = 3  # of its usual 15; each takes as long as the next

pairs, users = np.load("pairs.npy"), np.load("users.npy")
likes = csr_matrix((np.ones(len(pairs), np.float32), tuple(pairs.T)))
with threadpool_limits(1, "blas"):  # as its makers advise
    model = implicit.als.AlternatingLeastSquares(128, iterations=ITERATIONS, use_gpu=False)
    start = time.perf_counter()
    model.fit(likes, show_progress=False)
    fit = (time.perf_counter() - start) * 15 / ITERATIONS

    model.num_threads, users, one = 1, users[users < likes.shape[0]], []
    start = time.process_time()
    model.recommend(users, likes[users], N=10)
    each = (time.process_time() - start) / len(users)
    for user in users[:100]:
        start = time.perf_counter()
        model.recommend(user, likes[user], N=10)
        one.append(time.perf_counter() - start)
print(json.dumps([implicit.__version__, fit, each, statistics.median(one)]))
