"""Pieces of programs for `run_child`, as text."""

CONVNET = """
def convnet(batch=8, side=12, grad_req="write"):
    '''An executor with seeded weights, of a network that takes images of any size.'''
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=24, name="c1")
    x = mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=False, name="bn"))
    branches = [mx.sym.Convolution(x, kernel=(k, k), pad=(k // 2,) * 2, num_filter=24, name=f"b{k}")
                for k in (1, 3)]
    x = mx.sym.Pooling(mx.sym.concat(*branches), global_pool=True, pool_type="avg")
    x = mx.sym.FullyConnected(mx.sym.Dropout(x, p=0.3), num_hidden=5, name="fc")
    net = mx.sym.SoftmaxOutput(x, name="softmax")
    executor = net.simple_bind(mx.cpu(), grad_req, data=(batch, 3, side, side))
    rng = np.random.default_rng(0)
    for name, array in executor.arg_dict.items():
        array[:] = 0 if name == "softmax_label" else rng.normal(0, 0.3, array.shape)
    executor.aux_dict["bn_moving_var"][:] = 1
    return executor

def train_step(executor, **inputs):
    executor.forward(is_train=True, **inputs)
    executor.backward()
    for name, weight in executor.arg_dict.items():
        if name not in ("data", "softmax_label"):
            mx.nd.sgd_update(weight, executor.grad_dict[name], lr=0.001, out=weight)
"""

SQUARE = """
class Square(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        wide = mx.nd.ones((200, 200)) * in_data[0].asnumpy().item()
        if wide[0, 0].asscalar() < 0:
            raise ArithmeticError("a negative side")
        self.assign(out_data[0], req[0], (wide * wide).max())

@mx.operator.register("square")
class SquareProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Square()

def square(x):
    return mx.nd.Custom(x, op_type="square")
"""

# It queues about a minute of work, in tasks of milliseconds, without reaching the pending limit.
LONG_QUEUE = """
def long_queue():
    x = mx.sym.var("x")
    for _ in range(1500):
        x = mx.sym.dot(x, x)
    return x.eval(x=mx.nd.zeros((1000, 1000)))[0]
"""

RESIDENT = """
def resident_mb(field="VmRSS"):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024
"""
