// The C interface's permutation, with its plans, tokens and completions.
#include "permute/permute.hpp"

#include "c/context.hpp"
#include "plait/permute_plan.hpp"

using namespace plait;
using namespace plait::detail;
using namespace plait::detail::c;

struct plait_opaque_plan : Object {
  explicit plait_opaque_plan(TensorPermutation plan) : plan(std::move(plan)) {}
  const TensorPermutation plan;
};

struct plait_opaque_token : Object {
  std::stop_source source;
};

/// The GPU's event or the CPU's task, which throws what the work threw.
struct plait_opaque_completion : Object {
  cuda::Event event;
  std::shared_future<bool> task;
};

namespace {

UnaryOp operator_of(const Call& call, int32_t number) {
  if (number < 0 || number > UINT8_MAX) {
    fail(call.name(), "op must be a unary operator, got the number ", number);
  }
  return number == 0 ? UnaryOp::identity : static_cast<UnaryOp>(number);
}

Factors factors_of(const plait_factors* given) {
  if (given == nullptr) return {};
  return {{given->alpha[0], given->alpha[1]}, {given->beta[0], given->beta[1]}};
}

/// One call of a plan. It shares nothing with the context's handle, so that it can be queued there.
struct Execution {
  std::shared_ptr<const plait_opaque_plan> plan;
  Context context;
  View a;
  View b;
  Factors factors;

  void run() const { plan->plan.execute(context, a, b, factors.alpha, factors.beta); }

  /// Only checks the arguments, as an asynchronous call does that is cancelled from the start.
  void check() const {
    std::stop_source stopped;
    stopped.request_stop();
    plan->plan.execute_async(context, a, b, factors.alpha, stopped.get_token(), factors.beta);
  }
};

void expect_not_cancelled(const Call& call, const std::stop_token& token) {
  if (token.stop_requested())
    fail<Cancelled>(call.name(), "the token was cancelled before the launch");
}

/// The CPU's task for an asynchronous call.
std::function<bool()> task_of(const Call& call, Execution execution, const std::stop_token& token,
                              const plait_async_options& options) {
  execution.context =
      Context::cpu(execution.context.threads());  // OpenMP's setting is this thread's
  return [=] {
    const auto report = [&](plait_status status) {
      if (options.callback != nullptr) options.callback(status, options.user);
    };
    try {
      expect_not_cancelled(call, token);
      execution.run();
    } catch (...) {
      report(status_of_exception(call.name()));
      throw;
    }
    report(PLAIT_OK);
    return true;
  };
}

}  // namespace

plait_status plait_permute(plait_context context, const plait_tensor* a, const int32_t* axes,
                           int32_t op, const plait_factors* factors, const plait_tensor* b) {
  return guarded(__func__, [&](const Call& call) {
    const SharedContext place = call.object("context", context);
    const View input = call.view("a", a);
    const Factors scale = factors_of(factors);
    permute(place->in_order(), input, call.dims("axes", axes, input.rank()), call.view("b", b),
            {.alpha = scale.alpha, .op = operator_of(call, op), .beta = scale.beta});
  });
}

plait_status plait_plan_create(int32_t ndim, const int64_t* extent_a, const int32_t* mode_a,
                               const int32_t* mode_b, const plait_plan_options* options,
                               plait_plan* plan) {
  return guarded(__func__, [&](const Call& call) {
    plait_plan& result = call.result("plan", plan);
    const plait_plan_options given = call.options(options);
    result = make_handle<plait_opaque_plan>(TensorPermutation(
        Context::cpu(), call.dims("extent_a", extent_a, ndim), call.dims("mode_a", mode_a, ndim),
        call.dims("mode_b", mode_b, ndim),
        {.dtype = call.optional_dtype("dtype", given.dtype).value_or(DType::float32),
         .op = operator_of(call, given.op),
         .out_dtype = call.optional_dtype("out_dtype", given.out_dtype),
         .order = call.choice("order", given.order, MemoryOrder::row_major),
         .blocking = false}));
  });
}

plait_status plait_plan_extent_b(plait_plan plan, int32_t* ndim, const int64_t** extent_b) {
  return guarded(__func__, [&](const Call& call) {
    const auto held = call.object("plan", plan);
    call.at("ndim", ndim) = held->plan.extent_b().size();
    call.at("extent_b", extent_b) = held->plan.extent_b().begin();
  });
}

plait_status plait_plan_execute(plait_plan plan, plait_context context, const plait_tensor* a,
                                const plait_factors* factors, const plait_tensor* b) {
  return guarded(__func__, [&](const Call& call) {
    const SharedContext place = call.object("context", context);
    Execution{call.object("plan", plan), place->in_order(), call.view("a", a), call.view("b", b),
              factors_of(factors)}
        .run();
  });
}

plait_status plait_plan_destroy(plait_plan plan) {
  return guarded(__func__, [&](const Call& call) { call.destroy("plan", plan); });
}

plait_status plait_plan_execute_async(plait_plan plan, plait_context context, const plait_tensor* a,
                                      const plait_factors* factors, const plait_tensor* b,
                                      const plait_async_options* options,
                                      plait_completion* completion) {
  return guarded(__func__, [&](const Call& call) {
    if (completion != nullptr) *completion = nullptr;
    const plait_async_options given = call.options(options);
    if (completion == nullptr && given.callback == nullptr) {
      fail(call.name(), "completion must not be a null pointer unless there is a callback");
    }
    const SharedContext place = call.object("context", context);
    const Execution execution{call.object("plan", plan), place->context, call.view("a", a),
                              call.view("b", b), factors_of(factors)};
    std::stop_token token;
    if (given.token != nullptr) token = call.object("token", given.token)->source.get_token();
    execution.check();
    expect_not_cancelled(call, token);

    // Once the callback is queued the call must succeed, so the handle is made first.
    const auto work = std::make_shared<plait_opaque_completion>();
    void* handle = completion == nullptr ? nullptr : add_handle(work);
    try {
      if (const Context& where = place->context; where.device().is_cuda()) {
        const cuda::DeviceScope scope(where.device());
        execution.run();
        if (handle != nullptr) work->event = cuda::record_event(call.name(), where.stream());
        if (given.callback != nullptr)
          notify_after(call.name(), where.stream(), given.callback, given.user);
      } else {
        work->task = place->tasks.push(task_of(call, execution, token, given));
      }
    } catch (...) {
      remove_handle(handle);
      throw;
    }
    if (completion != nullptr) *completion = static_cast<plait_completion>(handle);
  });
}

plait_status plait_completion_wait(plait_completion completion) {
  return guarded(__func__, [&](const Call& call) {
    const auto work = call.object("completion", completion);
    if (work->event) return cuda::wait_for(call.name(), work->event);
    work->task.get();
  });
}

plait_status plait_completion_done(plait_completion completion, int32_t* done) {
  return guarded(__func__, [&](const Call& call) {
    const auto work = call.object("completion", completion);
    const bool ended =
        work->event ? cuda::has_happened(call.name(), work->event)
                    : work->task.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    call.at("done", done) = ended ? 1 : 0;
  });
}

plait_status plait_completion_destroy(plait_completion completion) {
  return guarded(__func__, [&](const Call& call) { call.destroy("completion", completion); });
}

plait_status plait_token_create(plait_token* token) {
  return guarded(__func__, [&](const Call& call) {
    plait_token& result = call.result("token", token);
    result = make_handle<plait_opaque_token>();
  });
}

plait_status plait_token_cancel(plait_token token) {
  return guarded(__func__,
                 [&](const Call& call) { call.object("token", token)->source.request_stop(); });
}

plait_status plait_token_destroy(plait_token token) {
  return guarded(__func__, [&](const Call& call) { call.destroy("token", token); });
}
