"""Requests as programs send them. Their answers are scripted, so any machine gives the same."""

from scripted_model import WEATHER, call, saying, thought

HI = [{"role": "user", "content": "Hi"}]
COLD = {"temperature": 0, "cache_prompt": False}
SAYS = COLD | saying("Hello")
THINKS_AND_CALLS = COLD | saying(thought("Hm.") + "Look.\n" + call("weather", city="Oslo"))
ARGUMENTS = '{"city": "Lima"}'

CHAT = {
    "tools": [{"type": "function", "function": WEATHER}],
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Lima?"}]},
        {
            "role": "assistant",
            "reasoning_content": "Ask.",
            "tool_calls": [
                {
                    "id": "1",
                    "type": "function",
                    "function": {"name": "weather", "arguments": ARGUMENTS},
                }
            ],
        },
        {"role": "tool", "tool_call_id": "1", "content": "Sun"},
    ],
}
MESSAGE = {
    "system": "Be brief.",
    "thinking": {"type": "adaptive"},
    "tools": [{"name": "weather", "input_schema": WEATHER["parameters"]}],
    "messages": [
        {"role": "user", "content": "Lima?"},
        {
            "role": "assistant",
            "content": [
                {"type": "tool_use", "id": "1", "name": "weather", "input": {"city": "Lima"}}
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Sun"}],
        },
    ],
}
RESPONSE = {
    "instructions": "Be brief.",
    "tools": [{"type": "function"} | WEATHER],
    "input": [
        {"role": "user", "content": "Lima?"},
        {"type": "function_call", "call_id": "1", "name": "weather", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "1", "output": "Sun"},
    ],
}
QUESTIONS = {
    "page": {"type": "noul", "instructions": "Wake someone?"},
    "team": {"type": "choice", "instructions": "Whose?", "criteria": {"ops": "Hosts", "web": None}},
    "risk": {"type": "score", "instructions": "How bad?", "criteria": ["low", "high"]},
}
TOO_LONG = "a" * 3000
STREAM = {"stream": True}
USAGE = STREAM | {"stream_options": {"include_usage": True}}
FIRST_TOKEN = SAYS | {"max_tokens": 1}

# By file of pins, and by name: a path, and a body unless it is a GET.
EXCHANGES = {
    "openai": {
        "models": ("/v1/models", None),
        "chat": ("/v1/chat/completions", SAYS | {"messages": HI}),
        "chat with a call": ("/v1/chat/completions", CHAT | THINKS_AND_CALLS),
        "chat streamed": ("/v1/chat/completions", CHAT | THINKS_AND_CALLS | USAGE),
        "chat cut short, with two choices and log-probabilities": (
            "/chat/completions",
            FIRST_TOKEN | {"messages": HI, "n": 2, "logprobs": True, "top_logprobs": 1},
        ),
        "text": ("/v1/completions", FIRST_TOKEN | {"prompt": "Hi", "logprobs": 1}),
        "text streamed": ("/v1/completions", SAYS | {"prompt": "Hi", "stop": "lo"} | USAGE),
        "control": ("/v1/chat/completions/control", {"id": "none", "action": "reasoning_end"}),
        "a wrong field": ("/v1/chat/completions", {"messages": HI, "top_p": 2}),
        "a prompt that is too long": ("/v1/completions", {"prompt": TOO_LONG}),
        "an unknown route": ("/v1/nothing", {}),
    },
    "responses": {
        "a call": ("/v1/responses", RESPONSE | THINKS_AND_CALLS),
        "streamed": ("/v1/responses", RESPONSE | THINKS_AND_CALLS | STREAM),
        "cut short": ("/responses", SAYS | {"input": "Hi", "max_output_tokens": 2}),
        "tokens": ("/v1/responses/input_tokens", RESPONSE),
        "prompt": ("/v1/responses/apply-template", RESPONSE),
        "too long": ("/v1/responses", {"input": TOO_LONG}),
        "too long, streamed": ("/v1/responses", {"input": TOO_LONG} | STREAM),
    },
    "anthropic": {
        "a call": ("/v1/messages", MESSAGE | THINKS_AND_CALLS),
        "streamed": ("/v1/messages", MESSAGE | THINKS_AND_CALLS | STREAM),
        "stopped": ("/v1/messages", SAYS | {"messages": HI, "stop_sequences": ["lo"]}),
        "tokens": ("/v1/messages/count_tokens", MESSAGE),
        "prompt": ("/v1/messages/apply-template", MESSAGE),
        "too long": ("/v1/messages", {"messages": [{"role": "user", "content": TOO_LONG}]}),
    },
    "systemone": {
        "questions": ("/v1/systemone", COLD | {"state": {"disk": 97}, "questions": QUESTIONS}),
        "no questions": ("/v1/systemone", {"state": "a"}),
    },
    "llama": {
        "health": ("/health", None),
        "props": ("/props", None),
        "completion": (
            "/completion",
            FIRST_TOKEN | {"prompt": [72, "i"], "n_probs": 2, "return_tokens": True, "id_slot": 1},
        ),
        "completion streamed": ("/completions", SAYS | {"prompt": "Hi", "stop": ["lo"]} | STREAM),
        "progress": (
            "/completion",
            FIRST_TOKEN | {"prompt": "Hi", "return_progress": True} | STREAM,
        ),
        "tokenize": ("/tokenize", {"content": "aé<|im_end|>", "with_pieces": True}),
        "detokenize": ("/detokenize", {"tokens": [72, 105]}),
        "prompt": ("/apply-template", CHAT),
    },
}
