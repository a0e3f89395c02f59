"""Guard an agent loop of your own. `model` takes the messages and returns a tool call or an answer."""

import rerail


def answer(model, tools, question):
    messages = [{"role": "user", "content": question}]
    with rerail.run(question, agent="researcher") as run:
        tools = {name: run.tool(tool, name=name) for name, tool in tools.items()}
        while True:
            messages += [{"role": "user", "content": hint} for hint in run.hints()]
            reply = model(messages)
            if "tool" not in reply:
                return reply["content"]
            result = tools[reply["tool"]](**reply["args"])
            messages += [reply, {"role": "tool", "content": result}]
